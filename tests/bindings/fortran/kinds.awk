# Prints "OWNER KIND NAME" for each integer of the module's sources, or of the tables in
# doc/fortran.md. The owner is the derived type of a member, or else "argument".

FILENAME ~ /\.md$/ {
    if (/^#/)
        listing = /^## Kinds of integers/
    if (!listing || split($0, cell, / *\| */) != 5 || cell[3] !~ /^`c_/)
        next
    gsub(/`/, "", cell[2])
    gsub(/`/, "", cell[3])
    gsub(/ \([^)]*\)/, "", cell[4])
    count = split(cell[4], names, /`/)
    for (i = 2; i <= count; i += 2) {
        sub(/\(.*/, "", names[i])
        print cell[2], cell[3], names[i]
    }
    next
}

{
    sub(/!.*/, "")
    line = line $0
    if (sub(/&$/, "", line))
        next
    $0 = line
    line = ""
}

/^ *type, bind/ { owner = $NF }
/^ *end type/ { owner = "" }

/^ *integer.* :: / {
    split($0, half, / :: /)
    if (owner ? owner !~ /^rdma_/ || half[1] ~ /private/ : half[1] !~ /intent|value/)
        next
    kind = match(half[1], /\(c_[a-z0-9_]+/) ? substr(half[1], RSTART + 1, RLENGTH - 1) : "c_int"
    gsub(/\([^)]*\)| = [A-Z0-9_]+| /, "", half[2])
    count = split(half[2], names, /,/)
    for (i = 1; i <= count; i++)
        print owner ? owner : "argument", kind, names[i]
}
