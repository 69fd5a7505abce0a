"""What makes two parts the same: built-in ones have equal fields, and users' own compute the same."""

from jaxtd.identity.bytecode import bytecode_digest
from jaxtd.identity.fields import fingerprint, own_code
from jaxtd.identity.tracing import code_digest, role_digests, tracing_as, while_code_stands

__all__ = [
    "bytecode_digest",
    "code_digest",
    "fingerprint",
    "own_code",
    "role_digests",
    "tracing_as",
    "while_code_stands",
]
