#!/usr/bin/env bash
# Usage: tools/install.sh FOLDER [mmlab|onedl [PIP OPTIONS]]
# Makes a virtual environment with this checkout, the stack and the development tools, at the tested versions.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${1:?usage: tools/install.sh FOLDER [mmlab|onedl]}
python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
  { echo "hcl_mm needs Python 3.11 or later. Name one: PYTHON=python3.11 make demo" >&2; exit 2; }
[[ -x $folder/bin/pip ]] || "$python" -m venv "$folder"
pip=("$folder/bin/python" -m pip --disable-pip-version-check)
"${pip[@]}" install "${@:3}" -c requirements/constraints.txt -e ".[${2:-mmlab},clip,dev,export,taxonomies]"
# MMEngine asks for the build of OpenCV that needs libGL. Where that does not load, the headless build takes its place.
if ! "$folder/bin/python" -c 'import cv2' 2>/dev/null; then
  "${pip[@]}" uninstall -y opencv-python
  "${pip[@]}" install -c requirements/constraints.txt --force-reinstall --no-deps opencv-python-headless
fi
