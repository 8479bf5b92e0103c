# A user's project. LANGUAGES lists those to enable, LINKAGES has shared and/or static, and REQUEST
# goes to find_package.
cmake_minimum_required(VERSION 3.13)
project(user ${LANGUAGES})
find_package(rdma ${REQUEST} REQUIRED)
find_package(rdma REQUIRED) # as a subproject would

set(CMAKE_CXX_STANDARD 17)
set(suffix_static _static)
function(add_ring language name source library)
  if(language IN_LIST LANGUAGES)
    foreach(linkage IN LISTS LINKAGES)
      add_executable(${name}-${linkage} ${source})
      target_link_libraries(${name}-${linkage} PRIVATE ${library}${suffix_${linkage}})
    endforeach()
  endif()
endfunction()

add_ring(C C ring.c rdma::rdma)
add_ring(C BSPlib bsp-ring.c rdma::bsp)
add_ring(CXX CXX ring.cpp rdma::rdma)
add_ring(Fortran Fortran ring.f90 rdma::fortran)
