// Saves edits one at a time, and keeps this tab's undo history.
import { getElement, getInput, setChildren } from "../../report/assets/dom.js";
import { fetchJson, showMessage } from "./api.js";

/** @type {{ editId: string, requests: Json[] }[]} */
const undoStack = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]");
/** @type {Json[][]} */
const redoStack = [];
let queue = Promise.resolve(true);
let queuedCount = 0;
/** Reloads what the page shows, after each attempt to save. */
export const hooks = { reload: async () => {} };

export const isSaving = () => queuedCount > 0;

/** Resolves to whether `task` succeeded. @param {() => Promise<void>} task */
function enqueueTask(task) {
  queuedCount++;
  setChildren("save-status", "Saving…");
  queue = queue.then(async () => {
    const error = await task().then(() => null, (/** @type {Error} */ error) => error);
    if (error) showMessage(error.message);
    queuedCount--;
    await hooks.reload().catch((/** @type {Error} */ error) => showMessage(error.message));
    if (error || !queuedCount) setChildren("save-status", error ? "Not saved" : "Saved");
    updateButtons();
    return !error;
  });
  return queue;
}

/** @param {Json[]} requests */
async function postEdits(requests) {
  const { editId } = await fetchJson("edits", requests);
  if (editId) undoStack.push({ editId, requests });
}

/**
 * `createRequests` runs once earlier edits are saved, so that it sees their results.
 * @param {() => Json[]} createRequests
 */
export const saveEdits = (createRequests) => enqueueTask(async () => {
  await postEdits(createRequests());
  redoStack.length = 0;
});

export const undoEdit = () => enqueueTask(async () => {
  const entry = undoStack.pop();
  if (!entry) return;
  await fetchJson("undo", { edit_id: entry.editId, image_ids: entry.requests.map((request) => request.id) });
  redoStack.push(entry.requests);
});

export const redoEdit = () => enqueueTask(async () => {
  const requests = redoStack.pop();
  if (requests) await postEdits(requests);
});

function updateButtons() {
  getInput("undo").disabled = !undoStack.length;
  getInput("redo").disabled = !redoStack.length;
  sessionStorage.setItem(location.pathname, JSON.stringify(undoStack.slice(-20)));
}

/** Resolves to "" if the user cancels. @param {string} title @returns {Promise<string>} */
export function promptText(title, value = "", hint = "The name ignore marks a region to ignore for all classes.") {
  const dialog = /** @type {HTMLDialogElement} */ (getElement("prompt"));
  setChildren("prompt-title", title);
  setChildren("prompt-hint", hint);
  getInput("prompt-text").value = value;
  dialog.returnValue = "";
  dialog.showModal();
  getInput("prompt-text").select();
  return new Promise((resolve) => dialog.addEventListener("close",
    () => resolve(dialog.returnValue && getInput("prompt-text").value.trim()), { once: true }));
}

getElement("undo").addEventListener("click", undoEdit);
getElement("redo").addEventListener("click", redoEdit);
addEventListener("beforeunload", (event) => isSaving() && event.preventDefault());
updateButtons();
