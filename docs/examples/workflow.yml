name: agent
on:
  workflow_dispatch:
    inputs:
      task: { required: true }
jobs:
  agent:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: agent
        uses: ./scripts/action # from another repository: OWNER/REPOSITORY/scripts/action@COMMIT
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ inputs.task }}
        with:
          run: claude -p "$TASK"
          policy: |
            ci
            node
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: guard
          path: ${{ steps.agent.outputs.records }}
