"""Multiplies the times in a timing cache of TensorRT 8.5, from standard input to standard output.

python tests/gpu/timings.py FACTOR
"""

import hashlib
import re
import struct
import sys

CHECKSUM_BYTES = 32  # trtfit's, in front of TensorRT's own bytes
TIME = re.compile(rb"(?<=\x0b\x80\x01\x00)....(?=\x0a\x80\x01\x00[\x00\x01]\x06\x80\x01\x00)", re.DOTALL)
NEVER = 1e30  # a larger time stands for a tactic that failed


def scaled(cache, factor):
    def multiplied(match):
        (time,) = struct.unpack("<f", match[0])
        return struct.pack("<f", time * factor) if abs(time) < NEVER else match[0]

    body = TIME.sub(multiplied, cache[CHECKSUM_BYTES:])
    return hashlib.sha256(body).digest() + body


if __name__ == "__main__":
    sys.stdout.buffer.write(scaled(sys.stdin.buffer.read(), float(sys.argv[1])))
