# Writes each complete program of a Markdown page to PREFIX-LINE.SUFFIX, and lists it as
# "LINE FILE REASON". The reason is from a "<!-- not run: REASON -->" just before its block.
# A block marked "output" goes to FILE.output, for the program before it.

BEGIN {
    suffix["c"] = "c"
    suffix["cpp"] = suffix["c++"] = "cpp"
    suffix["fortran"] = "f90"
    suffix["python"] = "py"
}

/^ *```/ && !first {
    first = FNR
    tag = $1
    sub(/^`+/, "", tag)
    reason = sub(/^<!-- not run: /, "", previous) && sub(/ -->$/, "", previous) ? previous : ""
    text = ""
    next
}

/^ *```/ {
    if (tag == "output") {
        printf "%s", text >(file ".output")
    } else if (tolower(text) ~ /(^|\n) *(int main *\(|end program)/ || text ~ /(^|\n)import rdma4py/) {
        file = prefix "-" first "." (tag in suffix ? suffix[tag] : "unknown")
        printf "%s", text >file
        print first, file, reason
    }
    first = 0
    previous = ""
    next
}

first { text = text $0 "\n" }
!first && NF { previous = $0 }
