"""Damages a sound input a little, so that most of it still reaches the code behind the parser."""

import json

# Spliced in as text, since json.dumps cannot write all of them.
_ODD_VALUES = [
    *b"null true false 0 -1 1 2 0.5 -0.0 1e308 -1e308 1e999 1e-999 1e99999999999999999999 NaN -Infinity".split(),
    *(b'""', b'" "'),
    *b"[] {} [null] [[]] [{}] [1,1] 9007199254740993 18446744073709551616".split(),
    *rb'"\ud83d" "\u0000" "\u0130\u00df" "#" "(" "a[*].length" "conversation" {"":null} {"$ref":"#"}'.split(),
    b'"\xff"',
    b"9" * 400,
    b"9" * 5000,
    b"[" * 240 + b"]" * 240,
    b'{"a":' * 240 + b"1" + b"}" * 240,
    b"[" * 600 + b"]" * 600,
    b"[" * 3000 + b"]" * 3000,
]
_ODD_BYTES = [b"\n", b"\r\n", b"\0", b"\xef\xbb\xbf", b"\xff", b"\\", b'"', b"{", b"[", b"]", b"}", b",", b":", b" "]
_MARK = "<odd value>"


def mutate(data, random):
    try:
        value = json.loads(data)
        if isinstance(value, dict | list) and value and random.random() < 0.85:
            return _mutate_json(value, random)
    except (ValueError, RecursionError):
        pass
    start = random.randint(0, len(data))
    end = min(start + random.choice([0, 1, 8, 200]), len(data))
    middle = random.choice([b"", data[start:end] * 2, random.choice(_ODD_BYTES), random.choice(_ODD_VALUES)])
    return data[:start] + middle + data[end:]


def _mutate_json(value, random):
    places = list(_places(value))
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    borrowed = json.loads(json.dumps(other[other_key]))
    match random.randrange(6):
        case 0:
            del holder[key]
        case 1:
            holder[key] = borrowed
        case 2 if isinstance(holder, list):
            holder.insert(key, json.loads(json.dumps(random.choice(holder))))
        case 2:
            holder[str(other_key)] = borrowed
        case _:
            holder[key] = _MARK
    return json.dumps(value).encode().replace(f'"{_MARK}"'.encode(), random.choice(_ODD_VALUES))


def _places(holder):
    for key, member in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(member, dict | list):
            yield from _places(member)
