// A photo on a canvas, with a box that the pointer draws and the arrow keys move.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const SMALLEST = 0.02; // Like every measure of the box, this is a share of the photo.

export class Cropper {
  constructor(canvas, changed) {
    this.canvas = canvas;
    const place = (event) => {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      return [clamp((event.clientX - left) / width, 0, 1), clamp((event.clientY - top) / height, 0, 1)];
    };
    canvas.addEventListener("pointerdown", (down) => {
      const [x0, y0] = place(down), before = this.box;
      canvas.setPointerCapture(down.pointerId);
      canvas.onpointermove = (move) => {
        const [x1, y1] = place(move), [w, h] = [Math.abs(x1 - x0), Math.abs(y1 - y0)];
        if (Math.min(w, h) > SMALLEST) this.#draw({ x: Math.min(x0, x1), y: Math.min(y0, y1), w, h });
      };
      canvas.onlostpointercapture = () => {
        canvas.onpointermove = null;
        if (this.box !== before) changed();
      };
    });
    canvas.addEventListener("keydown", (event) => {
      if (event.key === "Enter") changed();
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      const [dx, dy] = ARROWS[event.key].map((step) => step * SMALLEST), { x, y, w, h } = this.box;
      this.#draw(
        event.shiftKey
          ? { x, y, w: clamp(w + dx, SMALLEST, 1 - x), h: clamp(h + dy, SMALLEST, 1 - y) }
          : { x: clamp(x + dx, 0, 1 - w), y: clamp(y + dy, 0, 1 - h), w, h },
      );
    });
  }

  async load(file) {
    this.photo = await createImageBitmap(file); // This turns it upright, by its EXIF orientation.
    this.file = file;
    const scale = Math.min(560 / this.photo.width, 560 / this.photo.height);
    Object.assign(this.canvas, { width: scale * this.photo.width, height: scale * this.photo.height });
    this.#draw({ x: 0, y: 0, w: 1, h: 1 });
  }

  /** Return the part of the photo that is in the box, so that nothing else leaves the browser. */
  async cut() {
    const { x, y, w, h } = this.box, { width, height } = this.photo;
    if (w === 1 && h === 1) return this.file;
    const [across, down] = [w * width, h * height].map((side) => Math.max(1, Math.round(side)));
    const part = new OffscreenCanvas(across, down);
    part.getContext("2d").drawImage(this.photo, -Math.round(x * width), -Math.round(y * height));
    return new File([await part.convertToBlob()], this.file.name);
  }

  #draw(box) {
    this.box = box;
    const { width, height } = this.canvas, pen = this.canvas.getContext("2d");
    const frame = [box.x * width, box.y * height, box.w * width, box.h * height];
    pen.reset();
    pen.drawImage(this.photo, 0, 0, width, height);
    Object.assign(pen, { fillStyle: "#000a", strokeStyle: "#fff", lineWidth: 3 });
    pen.rect(0, 0, width, height);
    pen.rect(...frame);
    pen.fill("evenodd");
    pen.strokeRect(...frame);
  }
}
