"""The variables that clients read for themselves. `attestd doctor` and the settings page know them from here."""

from typing import NamedTuple


class Variable(NamedTuple):
    default: str
    meaning: str


CLIENT_VARIABLES = {
    "ATTEST_STRICT": Variable("off", "A check that was not evaluated fails its test, in place of skipping it."),
    "ATTEST_RECORD": Variable(
        "`once`; `none` under `CI`",
        "When a watched test may write its fixture: `once` if there is none yet, `all` every time, or `none`.",
    ),
    "ATTEST_REPLAY": Variable(
        "`auto`; `strict` under `CI`",
        "What happens when a named fixture lacks a model call. `strict` fails the test. `auto` lets the call go to "
        "the model and skips the test. `off` replays nothing.",
    ),
    "ATTEST_EGRESS": Variable("`allow`", "With `block`, test code cannot connect to a model provider."),
    "ATTEST_EGRESS_HOSTS": Variable("none", "More hosts to block, separated by commas. `*` matches anything."),
    "ATTEST_TRIALS": Variable("`1`", "In Vitest, how many times a test with trials runs, unless it gives a number."),
    "ATTEST_MIN_PASS_RATE": Variable("`1`", "In Vitest, the share of a test's trials that must pass."),
    "ATTEST_MUTATE": Variable("off", "Vitest plants faults in the tests' runs, and shows how many are caught."),
    "ATTEST_MUTATION_REPORT": Variable("none", "Vitest does the same, and writes the score to this file."),
    "ATTEST_UNUSED": Variable("off", "Vitest lists the fixtures that no test uses."),
    "ATTEST_ENGINE_PATH": Variable("found on `PATH`", "The engine to start."),
    "ATTEST_ENGINE_NO_DOWNLOAD": Variable("off", "A release build of a client never downloads an engine."),
    "ATTEST_SOCKET": Variable("none", "Use the shared daemon at this socket, in place of starting an engine."),
    "ATTEST_RECONNECT_S": Variable("`10`", "Seconds to wait for a shared daemon that is restarting."),
    "ATTEST_DEBUG_PROTOCOL": Variable("off", "The Python client logs faults in the protocol."),
    "ATTEST_SAMPLE_RATE": Variable(
        "`0`",
        "The share of production traces to evaluate, from 0 to 1. It applies only where you pass "
        "`attest.config.get_sample_rate()` as the sample rate.",
    ),
    "ATTEST_CONTINUOUS_QUEUE_SIZE": Variable(
        "`1000`", "How many production traces may wait to be evaluated. A trace that finds the queue full is dropped."
    ),
    "ATTEST_ALERT_WEBHOOK": Variable("none", "An address that gets the alerts of continuous evaluation."),
    "ATTEST_ALERT_SLACK_URL": Variable("none", "A Slack incoming webhook that gets the same alerts."),
}
