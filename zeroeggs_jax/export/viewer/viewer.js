"use strict";
const data = JSON.parse(document.getElementById("scene").textContent);
const [stage, play, scrub, clock] = ["stage", "play", "scrub", "clock"].map((id) => document.getElementById(id));
const UP = new THREE.Vector3(0, 1, 0);

function bytes(text) {
  const raw = atob(text), result = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) result[i] = raw.charCodeAt(i);
  return result.buffer;
}

/** A clip's capsules, each drawn as a cylinder between two spheres. */
class Figure {
  constructor(figure, place) {
    Object.assign(this, figure, { place, parts: figure.radii.length });
    this.centres = new Float32Array(bytes(figure.centres));
    this.ends = new Int16Array(bytes(figure.ends));
    const material = new THREE.MeshStandardMaterial({ roughness: 0.55 });
    this.rods = new THREE.InstancedMesh(new THREE.CylinderGeometry(1, 1, 1, 16, 1, true), material, this.parts);
    this.balls = new THREE.InstancedMesh(new THREE.SphereGeometry(1, 16, 12), material, 2 * this.parts);
    figure.colours.forEach((index, part) => {
      const colour = new THREE.Color(`rgb(${data.colours[index]})`);
      this.rods.setColorAt(part, colour);
      for (const end of [0, 1]) this.balls.setColorAt(2 * part + end, colour);
    });
    for (const mesh of [this.rods, this.balls]) Object.assign(mesh, { castShadow: true, frustumCulled: false });
    this.tag = Object.assign(document.createElement("div"), { className: "label", textContent: figure.label });
  }

  point(frame, end) {
    const offset = new THREE.Vector3().fromArray(this.ends, 3 * (2 * this.parts * frame + end));
    return offset.multiplyScalar(this.scale).add(new THREE.Vector3().fromArray(this.centres, 3 * frame)).add(this.place);
  }

  pose(seconds) {
    const last = this.centres.length / 3 - 1, at = Math.min(seconds * this.fps, last), frame = Math.floor(at);
    const matrix = new THREE.Matrix4(), turn = new THREE.Quaternion();
    this.radii.forEach((radius, part) => {
      const [a, b] = [2 * part, 2 * part + 1].map((end) => {
        const point = this.point(frame, end).lerp(this.point(Math.min(frame + 1, last), end), at - frame);
        this.balls.setMatrixAt(end, matrix.makeScale(radius, radius, radius).setPosition(point));
        return point;
      });
      const size = new THREE.Vector3(radius, Math.max(a.distanceTo(b), 1e-6), radius);
      turn.setFromUnitVectors(UP, b.clone().sub(a).normalize());
      this.rods.setMatrixAt(part, matrix.compose(a.lerp(b, 0.5), turn, size));
    });
    this.rods.instanceMatrix.needsUpdate = this.balls.instanceMatrix.needsUpdate = true;
    this.foot = new THREE.Vector3().fromArray(this.centres, 3 * frame).add(this.place).setY(0);
  }
}

const widths = data.figures.map((figure) => figure.size[0] + 0.15);
const width = widths.reduce((a, b) => a + b);
const [height, depth] = [1, 2].map((axis) => Math.max(...data.figures.map((figure) => figure.size[axis])));
const extent = Math.max(width, height, depth);
let edge = -width / 2;
const figures = data.figures.map((figure, i) => new Figure(figure, new THREE.Vector3((edge += widths[i]) - widths[i] / 2, 0, 0)));
const duration = (scrub.max = Math.max(...figures.map((figure) => figure.seconds)));

const scene = new THREE.Scene();
scene.background = new THREE.Color(0x20242c);
scene.fog = new THREE.Fog(0x20242c, 3 * extent + 2, 9 * extent + 6);
const sun = new THREE.DirectionalLight(0xffffff, 2.2);
sun.position.set(0.4 * extent, 1.2 * extent, 0.9 * extent);
sun.castShadow = true;
sun.shadow.mapSize.set(2048, 2048);
Object.assign(sun.shadow.camera, { left: -extent, right: extent, top: extent, bottom: -extent, near: 0.01, far: 4 * extent });
const side = 2 * Math.ceil(10 * extent);
const floor = new THREE.Mesh(new THREE.PlaneGeometry(side, side), new THREE.MeshStandardMaterial({ color: 0x3c424e }));
floor.rotation.x = -Math.PI / 2;
floor.position.y = -0.002 * extent;
floor.receiveShadow = true;
const metres = Math.ceil(1.3 * extent);
const grid = new THREE.GridHelper(metres, Math.min(2 * metres, 400), 0x555c6a, 0x555c6a);
scene.add(sun, floor, grid, new THREE.HemisphereLight(0xffffff, 0x505868, 1.3));
scene.add(...figures.flatMap((figure) => [figure.rods, figure.balls]));

const renderer = new THREE.WebGLRenderer({ antialias: true });
renderer.shadowMap.enabled = true;
renderer.setPixelRatio(window.devicePixelRatio);
stage.append(renderer.domElement, ...(figures.length > 1 ? figures.map((figure) => figure.tag) : []));
const camera = new THREE.PerspectiveCamera(28, stage.clientWidth / stage.clientHeight, extent / 50, 40 * extent);
const controls = new THREE.OrbitControls(camera, renderer.domElement);
const distance = Math.max(2.7 * height, (2.2 * width) / camera.aspect) + depth / 2;
controls.target.set(0, 0.5 * height, 0);
camera.position.set(0, 0.5 * height + 0.13 * distance, distance);
controls.update();

// While the speech plays, its clock is the animation's, so the two cannot drift apart.
const audio = data.audio && new Audio(URL.createObjectURL(new Blob([bytes(data.audio)], { type: "audio/mpeg" })));
let seconds = 0, playing = false, lastTick = 0;

function draw() {
  for (const [index, figure] of figures.entries()) {
    const drop = figures.length > 5 && index % 2 ? 54 : 24; // In a crowd, labels take two rows.
    figure.pose(seconds);
    const { x, y } = figure.foot.project(camera);
    Object.assign(figure.tag.style, { left: `${50 + 50 * x}%`, top: `calc(${50 - 50 * y}% + ${drop}px)` });
  }
  renderer.render(scene, camera);
  scrub.value = seconds;
  clock.textContent = `${seconds.toFixed(1)} / ${duration.toFixed(1)} s`;
}

function seek(to) {
  seconds = to;
  if (audio) audio.currentTime = to;
  setPlaying(playing);
  draw();
}

function setPlaying(wanted) {
  playing = wanted;
  lastTick = performance.now();
  play.textContent = playing ? "Pause" : "Play";
  if (audio && playing && !(seconds >= audio.duration)) audio.play().catch(() => {});
  else if (audio) audio.pause();
  renderer.setAnimationLoop(playing ? tick : null);
}

function tick() {
  const now = performance.now();
  seconds = Math.min(audio && !audio.paused ? audio.currentTime : seconds + (now - lastTick) / 1000, duration);
  lastTick = now;
  if (seconds >= duration) setPlaying(false);
  draw();
}

play.onclick = () => {
  playing = !playing;
  seek(playing && seconds >= duration ? 0 : seconds);
};
scrub.oninput = () => seek(Number(scrub.value));
document.onkeydown = (event) => event.code === "Space" && event.target !== play && play.click();
controls.addEventListener("change", draw);
new ResizeObserver(() => {
  renderer.setSize(stage.clientWidth, stage.clientHeight);
  camera.aspect = stage.clientWidth / stage.clientHeight;
  camera.updateProjectionMatrix();
  camera.updateMatrixWorld();
  draw();
}).observe(stage);
