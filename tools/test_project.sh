#!/usr/bin/env bash
# Usage: tools/test_project.sh VENV mmaction|mmseg|mmdet [PYTEST ARGUMENTS]
# Installs one more OpenMMLab project in VENV-PROJECT, as each wants its own MMCV, and runs its adapter's tests.
set -euo pipefail
cd "$(dirname "$0")/.."
project=${2:?usage: tools/test_project.sh VENV mmaction|mmseg|mmdet [PYTEST ARGUMENTS]}
python=$1/bin/python wanted=requirements/$project.txt
folder=$(realpath -m "$1-$project") # micromamba reads a path with no slash as a name
shift 2
if [[ $project == mmdet ]]; then
  python=$folder/bin/python
  [[ -x $python ]] || micromamba create -q -y -p "$folder" -c conda-forge 'mmcv=2.2.0=cpu*' python=3.11 pytorch=2.10 torchvision pip
  if ! cmp -s "$wanted" "$folder/installed.txt"; then
    "$python" -m pip install -q -r requirements/runtime.txt opencv-python-headless pytest hypothesis
    "$python" -m pip install -q --no-deps -r "$wanted"
  fi
else
  cmp -s "$wanted" "$folder/installed.txt" || "$python" -m pip install -q --no-deps --upgrade --target "$folder" -r "$wanted"
  export PYTHONPATH=$folder
fi
cp "$wanted" "$folder/installed.txt"
# MMPretrain is hidden, since the adapters must not need it. The project is imported, so that no test can skip.
exec "$python" -c "import sys; sys.modules['mmpretrain'] = None; import $project, pytest; sys.exit(pytest.main())" \
  -q "tests/adapters/test_$project.py" "$@"
