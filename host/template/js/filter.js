// An evq filter plugin that accepts the events whose payload contains a word.
//
//     npm install && npm run build
//     evq watch --worker me --filter filter.wasm=urgent

let word = "";

export const plugin = {
  /** Takes the text after `=`, and returns the types to see, such as `task.*`. None is all. */
  configure(config) {
    word = config;
    return [];
  },

  /**
   * Must return a boolean. `event` has the bigints id, timestamp and job, and the strings eventType,
   * worker, project and payload, which is JSON.
   */
  accept(event) {
    return event.payload.includes(word);
  },
};
