#!/usr/bin/env bash
# Rebuilds three.min.js: the parts of three.js (MIT licence) that viewer.js names. Needs npm.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
npm install --silent three@0.180.0 esbuild
names=$(grep -o 'THREE\.[A-Za-z0-9]*' "$here/viewer.js" | cut -d. -f2 | sort -u | grep -v OrbitControls | paste -sd,)
echo "export {$names} from 'three'; export {OrbitControls} from 'three/addons/controls/OrbitControls.js';" > entry.js
{
  printf '/*\n%s\n*/\n' "$(cat node_modules/three/LICENSE)"
  npx esbuild entry.js --bundle --minify --global-name=THREE --legal-comments=none
} > "$here/three.min.js"
