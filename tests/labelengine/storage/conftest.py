from tests.support.object_store import bucket, object_store, proxy  # noqa: F401
