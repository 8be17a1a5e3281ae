# shellcheck shell=bash
# Runs a doctest program in several processes, since a device's compiler keeps one core busy.

# The rows of the op table, without the cases that only check its coverage.
# shellcheck disable=SC2034 # the scripts that source this use it
only_rows=('-tc=op table: *' '-tce=op table: every op*')

# in_shards PROGRAM [OPTION...]: prints the output of each part that fails, and then "N passed, N failed". All the
# cases of such a part count as failed, since it may have crashed before it reached them.
# shellcheck disable=SC2154 # the script that sources this sets job_count
in_shards() {
  local count size first last folder failed=0
  count=$("$@" --count | sed -nE 's/.*passing the current filters: ([0-9]+).*/\1/p')
  size=$(((count + 4 * job_count - 1) / (4 * job_count)))
  folder=$(mktemp -d)
  for ((first = 1; first <= count; first += size)); do
    while (($(jobs -rp | wc -l) >= job_count)); do wait -n; done
    { "$@" --first=$first --last=$((first + size - 1)) &>"$folder/$first" || touch "$folder/$first.failed"; } &
  done
  wait
  for ((first = 1; first <= count; first += size)); do
    [[ -e $folder/$first.failed ]] || continue
    cat "$folder/$first"
    last=$((first + size - 1 < count ? first + size - 1 : count))
    failed=$((failed + last - first + 1))
  done
  rm -r "$folder"
  echo "$((count - failed)) passed, $failed failed"
  ((count > 0 && failed == 0))
}
