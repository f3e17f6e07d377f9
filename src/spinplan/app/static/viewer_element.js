// The reports' viewer inside the app. server.py has the routes.
const address = (path) => `${window.path_prefix}/${path}`;

async function fetched(path) {
  const response = await fetch(address(path));
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

export default {
  template: `<div class="viewer"></div>`,
  props: { source: String, memory: String },
  emits: ["drawn"],
  async mounted() {
    const path = `viewer/${this.source}`;
    const [{ Viewer }, { markup, description }] = await Promise.all([import(address("viewer.js")), fetched(path)]);
    this.$el.innerHTML = markup;
    const source = {
      description,
      pictures: (slice) => fetched(`${path}/${slice}`),
      numbers: (slice, pixel) => fetched(`${path}/${slice}/${pixel}`),
    };
    new Viewer(this.$el, source, {
      state: JSON.parse(sessionStorage.getItem(this.memory)),
      remember: (state) => sessionStorage.setItem(this.memory, JSON.stringify(state)),
      drawn: (slice, corners) => this.$emit("drawn", slice, corners),
    });
  },
};
