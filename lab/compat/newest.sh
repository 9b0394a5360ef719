#!/bin/sh
# Usage: newest.sh FILE.mod
# Writes a copy of go.mod, for go's -modfile, with the newest release of each direct dependency.
set -eu
export GOWORK=off
modfile=$1

mkdir -p "$(dirname "$modfile")"
cp go.mod "$modfile"
cp go.sum "${modfile%.mod}.sum"
upgrades=$(go list -m -f '{{if not (or .Main .Indirect)}}{{.Path}}@upgrade{{end}}' all)
# shellcheck disable=SC2086 # One word for each module.
go get -modfile="$modfile" -t ./... $upgrades
