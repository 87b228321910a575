"""The data formats of ETSI GS QKD 014 V1.1.1, clause 6. Unknown members are ignored."""

from typing import Any

from pydantic import BaseModel, Field, StrictInt

DEFAULT_KEY_BITS, MIN_KEY_BITS, MAX_KEY_BITS = 256, 64, 65_536
MAX_KEYS_PER_REQUEST = 1024

NUMBER_HELP = f"How many keys: 1 (the default) to {MAX_KEYS_PER_REQUEST}."
SIZE_HELP = f"Bits per key: a multiple of 8 from {MIN_KEY_BITS} to {MAX_KEY_BITS}."


class Status(BaseModel):
    source_KME_ID: str
    target_KME_ID: str
    master_SAE_ID: str
    slave_SAE_ID: str
    key_size: int = DEFAULT_KEY_BITS
    stored_key_count: int
    max_key_count: int
    max_key_per_request: int = MAX_KEYS_PER_REQUEST
    max_key_size: int = MAX_KEY_BITS
    min_key_size: int = MIN_KEY_BITS
    max_SAE_ID_count: int = 0


class KeyRequest(BaseModel):
    number: StrictInt | None = Field(default=None, description=NUMBER_HELP)
    size: StrictInt | None = Field(default=None, description=SIZE_HELP)
    additional_slave_SAE_IDs: list[str] | None = None
    extension_mandatory: list[dict[str, Any]] | None = None
    extension_optional: list[dict[str, Any]] | None = None


class KeyId(BaseModel):
    key_ID: str = Field(json_schema_extra={"format": "uuid"})


class KeyIdList(BaseModel):
    key_IDs: list[KeyId] = Field(min_length=1, max_length=MAX_KEYS_PER_REQUEST)


class ContainedKey(KeyId):
    key: str = Field(json_schema_extra={"contentEncoding": "base64"})


class KeyContainer(BaseModel):
    keys: list[ContainedKey]
