name: pallint
description: Find mistakes in JAX Pallas kernels, and show them as annotations.
branding:
  icon: cpu
  color: purple

inputs:
  paths:
    description: The files and folders to check, separated by spaces.
    default: .
  args:
    description: More options for `pallint check`, quoted as in a shell.
    default: ""
  extras:
    description: Extras to install with pallint, such as `trace` or `compile-tpu`.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    # Inputs travel as variables, so that none of them can become part of the script.
    - name: Run pallint
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_EXTRAS: ${{ inputs.extras }}
      run: |
        environment="$RUNNER_TEMP/pallint"
        # In a container, this Python lies elsewhere than it was built for, and misses its libpython.
        "$PYTHON" -V >/dev/null 2>&1 ||
          export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -P -m venv "$environment"
        # The environment stays off PATH, where `--python python` has to find the project's own.
        python="$environment/bin/python"
        [ -e "$python" ] || python="$environment/Scripts/python.exe"
        "$python" -P -m pip install --quiet "$GITHUB_ACTION_PATH${INPUT_EXTRAS:+[$INPUT_EXTRAS]}"
        "$python" -P - <<'PYTHON'
        import os, shlex, subprocess, sys
        words = shlex.split(f"{os.environ['INPUT_ARGS']} {os.environ['INPUT_PATHS']}")
        check = [sys.executable, "-P", "-m", "pallint", "check", "--output-format", "github"]
        sys.exit(subprocess.call([*check, *words]))
        PYTHON
