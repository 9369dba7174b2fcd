links=() uploads=()
# The detour through our own folder marks a link as ours.
marked=.junglegrid/..
mkdir -p .junglegrid

tidy_up() {
  local status=$? index link
  for ((index = ${#links[@]} - 1; index >= 0; index--)); do
    link=${links[index]}
    [[ $(readlink -- "$link") == "$workspace/$marked/"* ]] && rm -- "$link"
  done
  for ((index = 0; index < ${#uploads[@]}; index += 2)); do
    upload "${uploads[@]:index:2}" || ((status)) || status=1
  done
  exit "$status"
}
trap tidy_up EXIT

is_ours() {
  local folder
  [[ $JUNGLEGRID_DISPOSABLE == 1 ]] && return
  [[ -d $1 ]] && folder=$1 || folder=$(dirname -- "$1")
  [[ $(cd -P -- "$folder" && pwd)/ == "$workspace"/* ]]
}

# mount_at PLACE STORE [kept]: what is kept has to be a link, or its changes would not be seen.
mount_at() {
  local place=${1%/} store=$workspace/$marked/$2
  if [[ $(readlink -- "$place") == */"$marked"/* ]]; then
    [[ -e $place && ! $place -ef $store ]] &&
      fail "Another job here has mounted $place. Wait for it, or remove that link if it has ended."
    rm -- "$place"
  fi
  if [[ -e $place || -L $place ]]; then
    is_ours "$place" ||
      fail "$place exists on this machine, which is not ours to change. Mount it elsewhere."
    if [[ ! $3 ]]; then
      [[ -d $place && ! -d $store ]] && fail "$place is a folder. Add the file's name to it."
      [[ -d $store ]] && store+=/.
      cp -Rfp -- "$store" "$place" || fail "Nothing could be copied to $place. Mount it elsewhere."
      return
    fi
    rmdir -- "$place" || fail "$place is not an empty folder. Mount it elsewhere."
  fi
  mkdir -p -- "$(dirname -- "$place")" && ln -sn -- "$store" "$place" ||
    fail "This job's user may not make $place. Mount it under ~, or at a relative path."
  links+=("$place")
}
