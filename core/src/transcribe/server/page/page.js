// What was said is only ever set as text, never as markup.
const $ = (id) => document.getElementById(id);
const player = $("player");
let job = new AbortController();
let stopSpeaking = null;
let urls = [];

function status(text, isError = false) {
  $("status").textContent = text;
  $("status").classList.toggle("error", isError);
}

function urlFor(blob) {
  urls.push(URL.createObjectURL(blob));
  return urls.at(-1);
}

function begin() {
  job.abort();
  job = new AbortController();
  urls.splice(0).forEach(URL.revokeObjectURL);
  for (const id of ["transcript", "provisional", "downloads"]) $(id).replaceChildren();
  player.pause();
  player.hidden = true;
  return job.signal;
}

function play(blob) {
  player.src = urlFor(blob);
  player.hidden = false;
}

function append(text, words) {
  let at = 0;
  for (const { word, start, end } of words) {
    const found = text.indexOf(word, at);
    if (found < 0) continue;
    const span = Object.assign(document.createElement("span"), { className: "word", textContent: word });
    Object.assign(span.dataset, { start, end });
    $("transcript").append(text.slice(at, found), span);
    at = found + word.length;
  }
  $("transcript").append(text.slice(at));
}

function finish(name, subtitles) {
  const text = $("transcript").textContent.trim();
  status(text ? "Done. Click a word to hear it." : "No speech was heard.");
  for (const [format, content] of text ? Object.entries({ ...subtitles, txt: `${text}\n` }) : []) {
    const link = { href: urlFor(new Blob([content])), download: `${name}.${format}`, textContent: `Download .${format}` };
    $("downloads").append(Object.assign(document.createElement("a"), link));
  }
}

function fields() {
  return { language: $("language").value.trim(), "include[]": "subtitles" };
}

async function request(path, settings = {}) {
  const key = String.fromCharCode(...new TextEncoder().encode($("key").value));
  const response = await fetch(path, { ...settings, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (response.status === 401) $("key-field").hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) yield JSON.parse(block.slice("data: ".length));
  }
}

async function upload(file) {
  const signal = begin(), body = new FormData();
  const asked = { ...fields(), stream: true, response_format: "verbose_json", "timestamp_granularities[]": "word", file };
  for (const entry of Object.entries(asked)) body.append(...entry);
  status(`Transcribing ${file.name}…`);
  const response = await request("v1/audio/transcriptions", { method: "POST", body, signal });
  play(file);
  for await (const event of events(response)) {
    if (event.error) throw new Error(event.error.message);
    if (event.delta) append(event.delta, event.words);
    else finish(file.name.replace(/\.[^.]+$/, ""), event.subtitles);
  }
}

function wav(chunks, rate) {
  const size = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0), words = (...values) => new Uint32Array(values);
  return new Blob(["RIFF", words(size + 36), "WAVEfmt ", words(16, 0x10001, rate, 2 * rate, 0x100002), "data", words(size), ...chunks]);
}

async function speak() {
  const signal = begin();
  await request("v1/models");  // a WebSocket does not say why it was refused
  if (!navigator.mediaDevices) throw new Error("The browser allows the microphone only on localhost or over HTTPS.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }), context = new AudioContext();
  const release = () => { microphone.getTracks().forEach((track) => track.stop()); context.close(); };
  await context.audioWorklet.addModule("recorder.js");
  if (signal.aborted) return release();  // other work began during the permission prompt
  const recorder = new AudioWorkletNode(context, "recorder", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  const address = new URL(`v1/audio/live?${new URLSearchParams({ ...fields(), sample_rate: context.sampleRate })}`, location);
  const key = Array.from(new TextEncoder().encode($("key").value), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const socket = new WebSocket(address.href.replace(/^http/, "ws"), ["transcribe", `key.${key}`]), chunks = [];

  const stop = () => {
    if (stopSpeaking !== stop) return;
    stopSpeaking = recorder.port.onmessage = null;
    release();
    Object.assign($("speak"), { textContent: "Speak", className: "" });
    if (socket.readyState === WebSocket.OPEN) socket.send("end");
    if (!signal.aborted) play(wav(chunks, context.sampleRate));
  };
  stopSpeaking = stop;
  signal.onabort = () => { socket.onmessage = socket.onerror = null; stop(); socket.close(); };
  recorder.port.onmessage = ({ data }) => { chunks.push(data); socket.send(data); };
  socket.onopen = () => {
    context.createMediaStreamSource(microphone).connect(recorder);
    Object.assign($("speak"), { textContent: "Stop", className: "on" });
    status("Listening…");
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    $("provisional").textContent = message.type === "provisional" ? message.text : "";
    if (message.type === "final") append(/^(zh|ja|yue|th)$/.test(message.language) ? message.text : ` ${message.text}`, message.words);
    if (message.type === "done") finish("recording", message.subtitles);
    if (message.error) status(message.error.message, true);
  };
  socket.onerror = () => status("The connection was lost.", true);
  socket.onclose = stop;
}

function attempt(work) {
  work.catch((error) => error.name === "AbortError" || status(error.message, true));
}

$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => { if (target.files[0]) attempt(upload(target.files[0])); target.value = ""; };
$("speak").onclick = () => stopSpeaking ? stopSpeaking() : attempt(speak());
document.ondragover = (event) => { event.preventDefault(); $("drop").classList.add("over"); };
document.ondragleave = () => $("drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  $("drop").classList.remove("over");
  if (event.dataTransfer.files[0]) attempt(upload(event.dataTransfer.files[0]));
};
$("transcript").onclick = ({ target }) => {
  if (!target.dataset.start || player.hidden) return;
  player.currentTime = target.dataset.start;
  attempt(player.play());
};
player.ontimeupdate = () => {
  document.querySelector(".now")?.classList.remove("now");
  const spoken = [...$("transcript").children].findLast((word) => word.dataset.start <= player.currentTime + 0.001);
  if (spoken && player.currentTime < Number(spoken.dataset.end) + 0.3) spoken.classList.add("now");
};
fetch("v1/models").then((response) => { $("key-field").hidden = response.status !== 401; });
