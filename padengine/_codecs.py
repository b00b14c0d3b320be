"""Which of Zarr's filters and compressors give back every value."""

from typing import Any

_LOSSLESS = {
    *("bytes", "transpose", "crc32c", "blosc", "zstd", "gzip", "zlib", "lz4", "bz2", "lzma"),
    *("shuffle", "crc32", "adler32", "fletcher32", "sharding_indexed", "vlen-utf8", "vlen-bytes"),
}


def doubtful_codecs(codecs: Any) -> list[str]:
    """The names of those that may change a value, among `codecs` as Zarr's JSON lists them."""
    names = []
    for codec in filter(None, codecs):
        fields: Any = {"name": codec} if isinstance(codec, str) else codec
        names.append(fields.get("name", fields.get("id")).removeprefix("numcodecs."))
        names += doubtful_codecs(fields.get("configuration", {}).get("codecs", ()))  # In a shard.
    return [name for name in names if name not in _LOSSLESS]
