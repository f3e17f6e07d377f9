// The values of one setting as dots on two lines: the design's, and the present ones, which can be dragged.
export default {
  template: `
    <div class="strip" v-if="present">
      <div class="line designed" v-if="designed.length" title="The design">
        <i v-for="value in designed" :style="place(value)"></i>
      </div>
      <div class="line present" ref="line" @click.self="$emit('moved', [...values, valueAt($event)].sort((a, b) => a - b))">
        <i v-for="(value, index) in values" :style="place(value)" role="slider" tabindex="0"
          :aria-label="'Present ' + name + ' ' + (index + 1)" :aria-valuenow="value" :aria-valuemin="ends[0]" :aria-valuemax="ends[1]"
          @pointerdown="grab" @pointermove="held && move(index, valueAt($event))" @lostpointercapture="release"
          @keydown.left.prevent="move(index, value - stride)" @keydown.right.prevent="move(index, value + stride)"
          @keydown.delete="$emit('moved', values.toSpliced(index, 1))"></i>
      </div>
      <div class="ends"><span>{{ ends[0] }}</span><span>Drag a dot, or click to add one</span><span>{{ ends[1] }}</span></div>
    </div>`,
  props: { name: String, low: Number, high: Number, step: Number, designed: Array, present: Array },
  emits: ["moved"],
  // While a dot is held, the ends stay put, and the server's echo of earlier values must not pull it back.
  data: () => ({ held: null, local: null }),
  watch: {
    present(now, before) {
      if (!this.held && String(now) !== String(before)) this.local = null;
    },
  },
  computed: {
    values() {
      return this.local ?? this.present;
    },
    ends() {
      return this.held ?? [Math.min(this.low, ...this.values), Math.max(this.high, ...this.values)];
    },
    stride() {
      return this.step || 10 ** Math.floor(Math.log10((this.high - this.low) / 50));
    },
  },
  methods: {
    place(value) {
      return { left: `${(100 * (value - this.ends[0])) / (this.ends[1] - this.ends[0])}%` };
    },
    allowed(value) {
      const stepped = this.low + Math.round((value - this.low) / this.stride) * this.stride;
      return Number(Math.min(Math.max(stepped, this.ends[0]), this.ends[1]).toPrecision(6));
    },
    valueAt({ clientX }) {
      const box = this.$refs.line.getBoundingClientRect();
      return this.allowed(this.ends[0] + ((this.ends[1] - this.ends[0]) * (clientX - box.left)) / box.width);
    },
    grab(event) {
      event.target.setPointerCapture(event.pointerId);
      this.held = this.ends;
    },
    release() {
      this.held = null;
    },
    move(index, value) {
      if (this.allowed(value) === this.values[index]) return;
      this.local = this.values.with(index, this.allowed(value));
      this.$emit("moved", this.local);
    },
  },
};
