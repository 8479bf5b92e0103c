# Prints a line for each procedure of the Fortran module that programs call, with the names of its
# arguments; and one for the only type whose size no C struct holds in place.

{
    sub(/!.*/, "")
    line = line $0
    if (sub(/&$/, "", line))
        next
    $0 = line
    line = ""
    $1 = $1
}

match($0, /hidden\([0-9]+\)/) {
    print "member librdma_fortran rdma_halo_t%" substr($0, RSTART, RLENGTH)
}

/^module procedure / {
    for (i = 3; i <= NF; i++) {
        sub(/,/, "", $i)
        specific[$i]
    }
}

match($0, /(subroutine|function) [a-z0-9_]+\([^)]*\)/) {
    heading = substr($0, RSTART, RLENGTH)
    split(heading, word, /[ (]/)
    if (word[2] ~ /^rdma_/ || word[2] in specific)
        print "interface librdma_fortran", heading
}
