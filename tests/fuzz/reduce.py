"""Makes a failing kernel short, by taking out lines, blocks and the braces around blocks."""

from dataclasses import replace

from fuzz.cases import indented


def reduced(case, still_fails):
    lines = case.source.splitlines()
    head, body = lines[:2], lines[2:-1]

    def with_body(body):
        return replace(case, source="\n".join([*head, *indented(body), "}", ""]))

    before = None
    while body != before:
        before = body
        for at in reversed(range(len(body))):
            body = next((shorter for shorter in _without(body, at) if still_fails(with_body(shorter))), body)
    return with_body(body)


def _without(body, at):
    if body[at].endswith("{"):
        end = body.index(body[at].removesuffix(body[at].lstrip()) + "}", at)
        yield body[:at] + body[end + 1 :]
        yield body[:at] + body[at + 1 : end] + body[end + 1 :]
    elif body[at].strip() != "}":
        yield body[:at] + body[at + 1 :]
