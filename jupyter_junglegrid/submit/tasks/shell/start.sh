# What every task starts with. $fixed_variables names those that ~/.bashrc may not change.
export SKYPILOT_TASK_ID="$JUNGLEGRID_JOB_ID"
workspace=$(pwd -P)

# Tasks count on a `python`, and Ubuntu has only `python3`.
command -v python > /dev/null || {
  python() { if type -P python > /dev/null; then command python "$@"; else python3 "$@"; fi; }
  export -f python
}

fail() {
  echo "junglegrid: $1" >&2
  exit "${2:-1}"
}

# Takes over what ~/.bashrc exports. Most such files stop early unless their shell is interactive.
read_bashrc() {
  [[ -r ~/.bashrc ]] || return 0
  local before=$PATH fixed name folder added
  for name in $fixed_variables PWD; do
    [[ ${!name+set} ]] && printf -v fixed '%s export %s=%q;' "$fixed" "$name" "${!name}"
  done
  eval "$(HISTFILE='' bash --norc -ic '. ~/.bashrc >&2; unset HISTFILE; set -o posix; export -p' \
    2> /dev/null < /dev/null)" 2> /dev/null
  # On someone's own machine, the job's Python stays ahead of all but what `setup` has added.
  if [[ $JUNGLEGRID_DISPOSABLE != 1 ]]; then
    while IFS= read -rd : folder; do
      [[ :$before: == *:"$folder":* ]] || added+=:$folder
    done <<< "$PATH:"
    if [[ $1 && $added ]]; then PATH=${added#:}:$before; else PATH=$before$added; fi
  fi
  eval "$fixed"
}
