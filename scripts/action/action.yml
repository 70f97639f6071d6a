name: guard
description: Runs one step under guard, which judges each program, file change and connection of it
inputs:
  run:
    description: >-
      The step's script, for bash with -e and pipefail. If it is one plain command that starts an agent that guard
      knows, that agent gets its profile
    required: true
  archive:
    description: >-
      A release archive for this runner, as a path or an https URL. Without one the action takes the guard on the PATH,
      or else builds guard from its own checkout, which takes Rust and some minutes
    default: ""
  sha256:
    description: The archive's checksum. A URL needs one
    default: ""
  policy:
    description: Built-in policies or policy files, one a line
    default: ci
  allow:
    description: Rules to allow, one a line
    default: ""
  deny:
    description: Rules to deny, one a line
    default: ""
  fail-on-deny:
    description: Whether the step fails when a request was denied, true or false
    default: "true"
  working-directory:
    description: Where the script runs
    default: .
outputs:
  records:
    description: A directory with report.html and audit.jsonl, to upload as an artifact
    value: ${{ steps.guard.outputs.records }}
runs:
  using: composite
  steps:
    - id: guard
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # The inputs travel as variables, since the runner would paste an expression into the script unquoted.
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_ARCHIVE: ${{ inputs.archive }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_DENY: ${{ inputs.deny }}
        INPUT_FAIL_ON_DENY: ${{ inputs.fail-on-deny }}
      run: exec bash "$GITHUB_ACTION_PATH/step"
