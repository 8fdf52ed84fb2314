"""A call that is retried says so, for otherwise a command is silent for half a minute."""

import socket

import boto3

from benchmarks.served_account import ServedAccount
from command import aimed_at, pollerbench
from pollerbench.cloud.aws.account import Account


def test_an_endpoint_that_does_not_answer():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = pollerbench("audit", env=aimed_at(closed.getsockname()[1]) | {"AWS_MAX_ATTEMPTS": "2"}, expect=None)
    assert done.stderr.startswith("Connecting to AWS.\nAWS did not answer GetCallerIdentity. Retrying (attempt 2).\n")
    assert done.returncode and "could not be reached" in done.stderr


def test_the_first_call_gives_up_on_a_reply_as_soon_as_on_a_connection():
    config = Account(boto3.Session()).sts.meta.config
    assert (config.connect_timeout, config.read_timeout, config.retries["mode"]) == (10, 10, "standard")


def test_one_throttled_call_is_not_worth_a_line():
    with ServedAccount([], 60) as account:
        account.refuse = lambda call, request: "Throttling" if len(account.calls) == 1 else None
        done = pollerbench("audit", env=aimed_at(account.server_port) | {"AWS_MAX_ATTEMPTS": "2"})
    assert account.calls[:2] == ["sts:GetCallerIdentity"] * 2 and "Retrying" not in done.stderr
