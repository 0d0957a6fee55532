# Sourced by the other scripts. They stay in the caller's folder, so relative paths in flags mean what they say.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The checkout's own installation if it has one, else the one on PATH.
robustqa() {
  if [[ -x $root/.venv/bin/robustqa ]]; then "$root/.venv/bin/robustqa" "$@"; else command robustqa "$@"; fi
}

# has_flag FLAG ARGUMENT...
has_flag() {
  local flag=$1 argument
  for argument in "${@:2}"; do [[ $argument == "$flag" || $argument == "$flag="* ]] && return; done
  return 1
}

# start COMMAND ARGUMENT...: with the checkout's datasets/ and save/. A later flag beats an earlier one.
start() {
  if has_flag --resume "$@"; then
    robustqa "$@"
  else
    robustqa "$1" --data-dir "$root/datasets" --save-dir "$root/save" "${@:2}"
  fi
}

# evaluate ARGUMENT...: the newest run in save/, unless the flags name a model or a folder.
evaluate() {
  local newest=$root/save config
  if ! has_flag --model "$@"; then
    for config in "$root"/save/*/checkpoint/config.json; do
      if [[ $config -nt $newest/checkpoint/config.json ]]; then newest=${config%/checkpoint/config.json}; fi
    done
  fi
  start evaluate --save-dir "$newest" "$@"
}
