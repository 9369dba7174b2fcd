supply aws awscli

# bucket URL ARGUMENT...: runs the AWS client against the service that holds this bucket.
bucket() {
  local endpoint=$AWS_ENDPOINT_URL options=() has_keys=$AWS_ACCESS_KEY_ID$AWS_PROFILE
  [[ -e ~/.aws ]] && has_keys=yes
  if [[ $1 == gs://* && ! $endpoint ]]; then
    endpoint=https://storage.googleapis.com
    [[ $AWS_ACCESS_KEY_ID == GOOG* ]] || has_keys=
  fi
  [[ $endpoint ]] && options+=(--endpoint-url "$endpoint")
  [[ $has_keys ]] || options+=(--no-sign-request)
  shift
  AWS_EC2_METADATA_DISABLED=true PYTHONPATH=$tools/awscli aws "${options[@]}" "$@"
}

# download URL STORE [kept]
download() {
  local path=${1#*://}
  local advice="Check it, and give --secret AWS_ACCESS_KEY_ID,AWS_SECRET_ACCESS_KEY if it is private."
  echo "junglegrid: Copying $1." >&2
  if [[ ! $3 && $path == */*[!/] ]] &&
    bucket "$1" s3api head-object --bucket "${path%%/*}" --key "${path#*/}" &> /dev/null; then
    bucket "$1" s3 cp --only-show-errors "s3://$path" "$2" || fail "$1 cannot be read. $advice"
    return
  fi
  mkdir -p "$2" && bucket "$1" s3 sync --only-show-errors "s3://$path" "$2" ||
    fail "$1 cannot be read. $advice"
  if [[ $3 ]]; then
    touch "$2.copied"
    uploads+=("$1" "$workspace/$2")
  elif [[ ! $(ls -A "$2") ]]; then
    fail "There is nothing at $1. Check the path."
  fi
}

# upload URL STORE: what cannot go back to its bucket comes home instead.
upload() {
  bucket "$1" s3 sync --only-show-errors --no-follow-symlinks "$2" "s3://${1#*://}" && return
  local rescue=artifacts/not-uploaded/${1#*://}
  mkdir -p "$rescue" && (cd "$2" && find . -type f -cnewer "$2.copied" -print0 |
    xargs -0r cp -p --parents -t "$workspace/$rescue")
  echo "junglegrid: The changes to $1 could not be written back. They are in $rescue." >&2
  return 1
}
