# shellcheck shell=bash
# Runs a doctest program in several processes, since a device's compiler keeps one core busy.

# in_shards PROGRAM [OPTION...]: prints the output of each part that fails, and then "N passed, N failed".
# shellcheck disable=SC2154 # the script that sources this sets job_count
in_shards() {
  local count size first folder output
  count=$("$@" --count | sed -nE 's/.*passing the current filters: ([0-9]+).*/\1/p')
  size=$(((count + 4 * job_count - 1) / (4 * job_count)))
  folder=$(mktemp -d)
  for ((first = 1; first <= count; first += size)); do
    while (($(jobs -rp | wc -l) >= job_count)); do wait -n; done
    { "$@" --first=$first --last=$((first + size - 1)) &>"$folder/$first" || touch "$folder/$first.failed"; } &
  done
  wait
  for output in "$folder"/*.failed; do [[ ! -e $output ]] || cat "${output%.failed}"; done
  # A part that crashes fails the cases that it did not reach too.
  cat "$folder"/* | awk -v all="$count" '/^\[doctest\] test cases:/ { passed += $6 }
    END { printf "%d passed, %d failed\n", passed, all - passed; exit passed < all }'
  local status=$?
  ! compgen -G "$folder/*.failed" >/dev/null || status=1
  rm -r "$folder"
  return "$status"
}
