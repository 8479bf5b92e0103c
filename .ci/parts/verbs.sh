# shellcheck shell=bash disable=SC2154 # .ci/run sources this
# Memory registration over real verbs, in an emulated machine.

PACKAGES+=(busybox-static cpio ibverbs-providers kmod qemu-system-x86)
STAGES+=(verbs)

# Uses the build of the mpich stage. The packages above leave no reason to skip.
check_verbs() {
  make -s -C "$builds/mpich" check-verbs | tee "$builds/verbs.log" &&
    ! grep -q '# SKIP' "$builds/verbs.log"
}

stage_verbs() {
  step "over software RoCE" check_verbs
}
