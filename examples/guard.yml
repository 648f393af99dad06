# Finds what a pull request to TVM has broken. Copy it to .github/workflows/, and set the repository variable
# MUTFUZZ_SOURCE to the Git address or path that pip installs mutfuzz from.
name: mutfuzz

on: pull_request

permissions:
  contents: read

jobs:
  guard:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    env:
      MUTFUZZ_SOURCE: ${{ vars.MUTFUZZ_SOURCE }}
      BASE_COMMIT: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the base, and the commits since
          submodules: recursive
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install mutfuzz
        run: pip install "$MUTFUZZ_SOURCE"
      - name: Build the pull request, in place of the released compiler
        run: pip install .  # or your own build steps
      - name: Build the base too, if more than Python has changed
        run: |
          if git diff --quiet "$BASE_COMMIT" -- src include 3rdparty cmake CMakeLists.txt; then
            echo "BASE=$BASE_COMMIT" >> "$GITHUB_ENV"
          else
            git worktree add "$RUNNER_TEMP/source" "$BASE_COMMIT"
            git -C "$RUNNER_TEMP/source" submodule update --init --recursive
            pip install --no-deps --target "$RUNNER_TEMP/base" "$RUNNER_TEMP/source"
            echo "BASE=$RUNNER_TEMP/base/tvm" >> "$GITHUB_ENV"
          fi
      - name: Fail if five minutes find anything that the base does not have
        run: mutfuzz fuzz --base "$BASE" --corpus mutfuzz-findings --summary "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: mutfuzz-findings
          path: mutfuzz-findings
