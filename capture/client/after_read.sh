# The hook after Claude Code's Read. It starts Python only if the file has a mark: see read_files.py.
# The hook line reads this with `.`, since a second shell would take as long as all the rest.
# $1 is the hook's launcher, and $2 the agent.

payload=$(command -p cat)
request=${payload%%\"tool_response\"*}

is_marked() {
    case $request in
        *\"file_path\"*) ;;
        *) return 0 ;; # the keys are in another order, which only Python can read
    esac
    path=${request#*\"file_path\"*\"}
    path=/${path%%\"*}
    case $path in
        *\\*) return 0 ;; # it has JSON escapes
    esac
    name=
    while [ "$path" ]; do
        name=${path##*/}%$name
        path=${path%/*}
        for mark in "$1/cited-files/$name" "$1/edited-files/$name"; do
            [ -f "$mark" ] || continue
            read -r editor < "$mark"
            case $request in
                *\""${editor:-no editor}"\"*) ;;
                *) return 0 ;;
            esac
        done
    done
    return 1
}

if is_marked "${1%/bin/*}"; then
    printf %s "$payload" | "$1" "$2"
fi
