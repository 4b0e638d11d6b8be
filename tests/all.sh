#!/usr/bin/env bash
# Runs every check that this machine has the programs for, and sums up.
set -u
summary=() status=0

has() {
  case $1 in
    root) [[ $(id -u) == 0 ]] ;;
    # MariaDB installs a `mysqld` too, so MySQL's must come first on PATH.
    mysql-8.4) [[ $(mysqld --version 2>/dev/null) == *"Ver 8.4."* ]] ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

check() {
  local target=$1 missing=()
  shift
  for need in "$@"; do
    has "$need" || missing+=("$need")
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
check test-mysql mysql-8.4
check test-manifests kube-apiserver etcd kubectl
check test-flink java mvn
check test-images root debootstrap unshare
check test-workflow actionlint
printf '%s\n' "" "${summary[@]}"
exit $status
