"""`read_cases` and `judge_cases`. The client sends the file's bytes, since a shared daemon may not see its files."""

from msgspec import Raw

from attestd.engine.session import Session
from attestd.files import FileProblem
from attestd.gate import pass_rate
from attestd.runs import case_file
from attestd.wire.errors import InvalidParams
from attestd.wire.requests import read_params
from attestd.wire.values import raw


async def read_cases(session: Session, sent: Raw) -> Raw:
    return await session.work(_read, sent)


async def judge_cases(session: Session, sent: Raw) -> Raw:
    return await session.work(_judge, sent)


def _read(sent: Raw) -> Raw:
    try:
        return raw(case_file.read_cases(read_params("read_cases", sent, case_file.CaseFile)))
    except FileProblem as problem:
        raise InvalidParams("the cases cannot be read", str(problem)) from None


def _judge(sent: Raw) -> Raw:
    return raw(pass_rate.judge_cases(read_params("judge_cases", sent, pass_rate.CaseCounts)))
