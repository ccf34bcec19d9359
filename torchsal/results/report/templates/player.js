// Plays the video, and jumps to the moments that the page names. The browser's own controls would take clicks from the picture.
const video = $("video"), stage = $("#stage"), [height, width] = run.size;

// H.264 pads an odd side with one more row or column, which goes outside the stage.
[video.style.height, video.style.width] = run.preview.map(side => `${100 * (side + side % 2) / side}%`);

function position() {
  return Math.max(0, run.times.findLastIndex(time => time <= video.currentTime + 0.0002));
}

function togglePlaying() {
  if (video.paused) video.play();
  else video.pause();
}

function jumpTo(time) {
  video.pause();
  // A little after the frame's start, so that rounding cannot show the one before. At the very end the video would loop.
  video.currentTime = Math.max(0, Math.min(time, run.times.at(-1))) + 0.001;
  showTime();
}

function stepBy(frames) {
  jumpTo(run.times[Math.max(0, Math.min(position() + frames, run.times.length - 1))]);
}

function showTime() {
  const now = position();
  $("#seek").value = now;
  $("#clock").value = `${(run.zero + run.times[now]).toFixed(2)} s, frame ${run.numbers[now]}`;
  for (const head of $$(".playhead")) head.setAttribute("transform", `translate(${1000 * video.currentTime / run.seconds})`);
}

video.addEventListener("timeupdate", showTime);
video.onplay = video.onpause = () => $("#play").textContent = video.paused ? "Play" : "Pause";
$("#play").onclick = togglePlaying;
$("#back").onclick = () => stepBy(-1);
$("#forward").onclick = () => stepBy(1);
$("#seek").oninput = event => jumpTo(run.times[event.target.value]);
$("#sound").onchange = event => video.muted = !event.target.checked;
document.addEventListener("click", event => {
  const link = event.target.closest("[data-time]"), strip = event.target.closest(".strip")?.getBoundingClientRect();
  if (!link && !strip) return;
  jumpTo(link ? Number(link.dataset.time) : run.seconds * (event.clientX - strip.left) / strip.width);
  stage.scrollIntoView({block: "nearest"});
});
showTime();
