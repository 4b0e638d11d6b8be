#!/usr/bin/env bash
# Runs every check that this machine has the programs for, and sums up.
set -u
summary=() status=0

check() {
  local target=$1 missing=()
  shift
  for need in "$@"; do
    if [[ $need == root ]]; then [[ $(id -u) == 0 ]]; else command -v "$need" >/dev/null; fi ||
      missing+=("$need")
  done
  if ((${#missing[@]})); then
    summary+=("skipped  $target: needs ${missing[*]}")
  elif "${MAKE:-make}" "$target"; then
    summary+=("passed   $target")
  else
    summary+=("FAILED   $target") status=1
  fi
}

check lint
check test
check test-slow
check test-processes
check test-kubeflow
check test-mariadb mariadbd mariadb-install-db
check test-mysql mysqld
check test-manifests kube-apiserver etcd kubectl
check test-flink java mvn
check test-images root debootstrap unshare
check test-workflow actionlint
printf '%s\n' "" "${summary[@]}"
exit $status
