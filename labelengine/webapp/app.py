"""The HTTP API and the static files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pyarrow.compute as pc
from fastapi import Depends, FastAPI, Request, Response
from fastapi import Query as Parameter
from fastapi.staticfiles import StaticFiles
from msgspec import Struct

from labelengine.core.boxes import clip_box
from labelengine.corpus.shards import read_shard
from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import encode_jpeg
from labelengine.report.drops import ORIGINAL_ROLES
from labelengine.report.figures import split_caption
from labelengine.report.page import ASSETS_DIRECTORY
from labelengine.report.thumbnails import encode_thumbnail
from labelengine.webapp import editing
from labelengine.webapp.builds import BuildRunner
from labelengine.webapp.images import get_window, render_window
from labelengine.webapp.queries import Query, list_items
from labelengine.webapp.workspace import NotFoundError, Workspace

_ASSETS = Path(__file__).with_name("assets")
_MAX_DUPLICATES = 24
_MAX_JPEG_SIZE = 16_384  # browsers decode no larger image


class UndoRequest(Struct):
    edit_id: str
    image_ids: list[str]


class ReadOnlyError(LabelEngineError):
    pass


_STATUS_CODES: dict[type, int] = {
    ReadOnlyError: 403,
    NotFoundError: 404,
    editing.ConflictError: 409,
}


async def _read_body(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_read_body)]
Size = Annotated[int | None, Parameter(ge=16, le=2048)]


def create_app(workspace: Workspace, build_command: Sequence[str]) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    builds = BuildRunner(build_command)

    @contextmanager
    def lock_workspace(for_writing: bool = False) -> Iterator[None]:
        if for_writing and workspace.is_read_only:
            raise ReadOnlyError(f"{workspace.corpus} is open read-only.")
        with workspace.lock:
            workspace.refresh()
            yield

    @app.get("/api/corpus")
    def get_corpus() -> Response:
        with lock_workspace():
            return _respond_json(_describe_corpus(workspace) | {"build": builds.get_status()})

    @app.get("/api/items")
    def get_items(request: Request) -> Response:
        query = msgspec.convert(dict(request.query_params), Query, strict=False)
        with lock_workspace():
            is_complete = workspace.snapshot.catalog.is_complete
            total, items = list_items(workspace, query)
            return _respond_json({"total": total, "items": items, "isComplete": is_complete})

    @app.get("/api/image")
    def get_image(id: str) -> Response:
        workspace.snapshot.catalog.find_image(id)  # waits for the index without holding the lock
        with lock_workspace():
            return _respond_json(_describe_image(workspace, id))

    @app.get("/api/pixels")
    def get_pixels(
        id: str, window: str | None = None, size: Size = None, source: bool = False
    ) -> Response:
        content = _render_pixels(workspace, id, window, size, source)
        media_type = "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"
        return Response(content, 200, {"Cache-Control": "private, max-age=600"}, media_type)

    @app.post("/api/edits")
    def post_edits(body: Body) -> Response:
        requests = msgspec.json.decode(body, type=list[editing.ImageRequest])
        with lock_workspace(for_writing=True):
            return _respond_json({"editId": editing.save_requests(workspace, requests)})

    @app.post("/api/undo")
    def post_undo(body: Body) -> Response:
        request = msgspec.json.decode(body, type=UndoRequest)
        with lock_workspace(for_writing=True):
            editing.undo_edit(workspace, request.edit_id, request.image_ids)
            return _respond_json({})

    @app.post("/api/build")
    def post_build() -> Response:
        with lock_workspace(for_writing=True):
            builds.start_build()
            return _respond_json(builds.get_status())

    def respond_error(request: Request, error: Exception) -> Response:
        status = 500 if isinstance(error, OSError) else _STATUS_CODES.get(type(error), 422)
        return _respond_json({"error": str(error)}, status)

    for error_type in (LabelEngineError, OSError, msgspec.DecodeError, UnicodeDecodeError):
        app.add_exception_handler(error_type, respond_error)
    # The same relative paths as in the package, so that the type checker resolves the imports.
    app.mount("/report/assets", StaticFiles(directory=ASSETS_DIRECTORY))
    app.mount("/webapp/assets", StaticFiles(directory=_ASSETS))
    page = (_ASSETS / "index.html").read_bytes()
    app.get("/")(lambda: Response(page, media_type="text/html"))
    return app


def _respond_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _describe_corpus(workspace: Workspace) -> dict[str, Any]:
    index, catalog = workspace.snapshot.index, workspace.snapshot.catalog
    edits = [edit for edits in workspace.pending_edits.values() for edit in edits]
    new_labels = {change.after.label for edit in edits for change in edit.changes if change.after}
    return {
        "name": workspace.corpus.resolve().name,
        "fingerprint": index.fingerprint,
        "rowCount": index.counts.rows,
        "sources": {entry.name: list(entry.counts.labels) for entry in index.sources},
        "splits": sorted({shard.split for shard in index.shards if shard.split}),
        "labels": list(dict.fromkeys([*index.counts.labels, *sorted(filter(None, new_labels))])),
        "origins": sorted(filter(None, catalog.origins.copy())),
        "reasons": list(index.counts.images_dropped),
        "isReadOnly": workspace.is_read_only,
        "isIndexed": catalog.is_complete,
        "errors": catalog.errors[:3],
        "pendingImageCount": len(workspace.pending_edits),
    }


def _describe_image(workspace: Workspace, image_id: str) -> dict[str, Any]:
    snapshot, image = workspace.snapshot, workspace.load_image(image_id)
    source, _, path = image_id.partition("/")
    captions = [
        {"spans": split_caption(row), "captionBy": row.caption_by}
        for shard, position in snapshot.catalog.captions.get(image_id, ())
        for row in read_shard(workspace.corpus, shard, [position], images=False)
    ]
    duplicates = snapshot.catalog.drops.filter(pc.field("detail") == image_id)
    drop = None if image.rows else snapshot.find_drop(image_id)
    is_hidden = bool(editing.find_hidden_windows(workspace, image))
    row = image.rows[0] if image.rows else None
    fields = ("split", "sequence", "frame", "captured_at", "altitude_m", "gimbal_pitch_deg")
    return {
        "id": image_id,
        "size": image.size,
        "tiles": [get_window(row) for row in image.rows],
        "usesSource": bool(image.find_gaps()) and not is_hidden,
        "hasHiddenParts": is_hidden,
        "boxes": image.objects,
        "completeFor": image.complete_for,
        "revision": image.revision,
        "isReviewed": any(edit.complete_for for edit in workspace.get_history(image_id)),
        "isEditable": bool(image.rows) or editing.is_restorable(workspace, image_id),
        "source": source,
        "file": "/".join(filter(None, (snapshot.roots.get(source), path))),
        "properties": {name: getattr(row, name) for name in fields} if row else {},
        "captions": captions,
        "drop": drop and drop | {"role": ORIGINAL_ROLES.get(drop["reason"])},
        "duplicateCount": len(duplicates),
        "duplicates": duplicates[:_MAX_DUPLICATES].select(["image_id", "reason"]).to_pylist(),
    }


def _render_pixels(
    workspace: Workspace, image_id: str, window: str | None, size: int | None, from_source: bool
) -> bytes:
    """Looks up `image_id` in the corpus's index or build record. It is never used as a path."""
    snapshot = workspace.snapshot
    location = None if from_source else snapshot.catalog.find_image(image_id)
    if location is None:
        pixels = snapshot.sources.load_image(image_id, size)
        if pixels is None:
            raise NotFoundError(f"The source file of '{image_id}' is missing or has changed.")
        if size or max(pixels.size) > _MAX_JPEG_SIZE:
            return encode_thumbnail(pixels, size or _MAX_JPEG_SIZE, 85)
        pixels.info.clear()
        return encode_jpeg(pixels)
    index, image = location
    rows, (width, height) = index.get_rows(image), index.sizes[image].tolist()
    tiles = snapshot.get_windows(image_id)
    bounds = (0, 0, width, height)
    box = (
        msgspec.convert(window.split(","), tuple[int, int, int, int], strict=False)
        if window
        else bounds
    )
    if size is None and box in tiles:
        return snapshot.read_pixels(index.shard, rows[tiles.index(box)])
    if (clipped := clip_box(box, bounds)) is None:
        raise LabelEngineError(f"The window {window} is outside the image.")
    return render_window(
        tiles, lambda tile: snapshot.read_pixels(index.shard, rows[tile]), clipped, size or 2048
    )
