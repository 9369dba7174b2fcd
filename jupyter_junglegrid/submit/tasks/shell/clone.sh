# clone URL REF: the workspace is not empty, so `git clone` would refuse it.
clone() {
  git -c init.defaultBranch=main init --quiet &&
    git config remote.origin.url "$1" &&
    git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*' &&
    git fetch --quiet --tags origin &&
    if git fetch --quiet origin "$2" 2> /dev/null; then
      git checkout --quiet FETCH_HEAD
    else
      git checkout --quiet "$2" --
    fi || fail "The workdir could not be cloned. Check its url and ref, and that there is git."
}
