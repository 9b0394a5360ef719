#!/bin/sh
# Usage: fetch.sh SERVER-VERSION DIR
# Installs a server, such as valkey-9.1.0, in DIR.
set -eu
server=${1%-*} version=${1##*-} dir=$2
require=$(dirname "$0")/../../scripts/require.sh

rm -rf "$dir" # an interrupted fetch leaves half of it
case $server in
redis | valkey)
	"$require" micromamba
	micromamba create --quiet --yes --prefix "$dir" --channel conda-forge "$server-server=$version"
	;;
zookeeper)
	"$require" maven
	mvn --batch-mode --quiet --file "$(dirname "$0")/zookeeper.xml" dependency:copy-dependencies \
		-Dzookeeper.version="$version" -DoutputDirectory="$dir"
	;;
*)
	echo "fetch.sh: unknown server $server" >&2
	exit 2
	;;
esac
