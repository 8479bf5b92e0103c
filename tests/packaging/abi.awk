# Turns the output of "readelf --debug-dump=info" into one line for each fact about our types.
# A variable abi_F, of type pointer to F, stands for the function F.

/^ *<[0-9]+><[0-9a-f]+>: / {
    split($1, part, /[<>]+/)
    depth = part[2]
    id = part[3]
    if (!match($0, /DW_TAG_[a-z_]+/))
        next
    tag[id] = substr($0, RSTART + 7, RLENGTH - 7)
    above[depth] = id
    if (depth > 0)
        child[above[depth - 1], ++children[above[depth - 1]]] = id
    next
}

$2 ~ /^DW_AT_/ {
    key = substr($2, 7)
    sub(/:$/, "", key)
    value = $0
    sub(/^.*: /, "", value)
    gsub(/^<0x|>$/, "", value)
    at[id, key] = value
}

function ours(name)
{
    return name ~ /^(rdma|RDMA|bsp|BSP)_/
}

# Versions of readelf differ in the base that they print.
function number(text,    total, i)
{
    if (text !~ /^0x/)
        return text + 0
    for (i = 3; i <= length(text); i++)
        total = 16 * total + index("0123456789abcdef", substr(text, i, 1)) - 1
    return total
}

function type_of(id)
{
    return (id, "type") in at ? spell(at[id, "type"]) : "void"
}

function parameters(id,    i, one, text)
{
    for (i = 1; i <= children[id]; i++) {
        one = child[id, i]
        text = text (i > 1 ? ", " : "") (tag[one] == "formal_parameter" ? type_of(one) : "...")
    }
    return "(" text ")"
}

function bounds(id,    i, one, text)
{
    for (i = 1; i <= children[id]; i++) {
        one = child[id, i]
        text = text "[" (number(at[one, "count"]) + \
            (at[one, "upper_bound"] == "" ? 0 : number(at[one, "upper_bound"]) + 1)) "]"
    }
    return text
}

# Reads from right to left. A typedef keeps its name, so the list is the same on every MPI.
function spell(id,    name)
{
    name = at[id, "name"]
    if (tag[id] == "pointer_type")
        return type_of(id) " *"
    if (tag[id] ~ /^(const|volatile|restrict)_type$/)
        return type_of(id) " " substr(tag[id], 1, length(tag[id]) - 5)
    if (tag[id] == "array_type")
        return type_of(id) bounds(id)
    if (tag[id] == "subroutine_type")
        return type_of(id) " " parameters(id)
    if (tag[id] ~ /^(structure|union|enumeration)_type$/)
        return (tag[id] ~ /^s/ ? "struct" : tag[id] ~ /^u/ ? "union" : "enum") (name ? " " name : "")
    # GCC says "long unsigned int" where Clang says "unsigned long".
    if (tag[id] == "base_type" && name ~ /long|short/) {
        sub(/ int$/, "", name)
        if (sub(/ unsigned$/, "", name))
            name = "unsigned " name
    }
    return name
}

# Reserved space is left out, as it is there to be used; the size holds it in place.
function list_layout(name, id,    i, one, inner)
{
    if (at[id, "byte_size"] != "")
        print "size", name, number(at[id, "byte_size"])
    for (i = 1; i <= children[id]; i++) {
        one = child[id, i]
        if (tag[one] != "member" || at[one, "name"] ~ /^reserved/)
            continue
        print "member", name "." at[one, "name"], "at", number(at[one, "data_member_location"]) ":",
            type_of(one)
        inner = at[one, "type"]
        if (tag[inner] ~ /^(structure|union)_type$/ && at[inner, "name"] == "")
            list_layout(name "." at[one, "name"], inner)
    }
}

END {
    for (id in tag) {
        name = at[id, "name"]
        if (tag[id] == "variable" && sub(/^abi_/, "", name))
            print "function", name ":", type_of(at[id, "type"])
        else if (!ours(name))
            continue
        else if (tag[id] == "enumerator")
            printf "enumerator %s %.0f\n", name, number(at[id, "const_value"])
        else if (tag[id] == "typedef") {
            print "typedef", name ":", type_of(id)
            if (type_of(id) ~ /^(struct|union|enum)$/)
                list_layout(name, at[id, "type"])
        } else if (tag[id] ~ /^(structure|union|enumeration)_type$/)
            list_layout(spell(id), id)
    }
}
