import { EvqError, open } from "evq";

const WORK_MS = 1200;
/** The job of a tab that is closed comes again after this long. */
const LEASE_MS = 10_000;
const VISIBILITY_MS = 5000;
const ROWS_SHOWN = 40;

const $ = (selector) => document.querySelector(selector);

/** Strings become text nodes, so what an event holds is never read as markup. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function show(list, item) {
  list.prepend(item);
  list.children[ROWS_SHOWN]?.remove();
  return item;
}

function report(error) {
  $("#error").textContent = error instanceof EvqError ? `${error.message}; ${error.remedy}` : String(error);
}

async function showLog(queue) {
  for await (const { id, type, payloadJson } of queue.tail({ last: ROWS_SHOWN, follow: true })) {
    const head = element("div", "head", element("b", "", `#${id}`), element("span", "type", type));
    show($("#log"), element("li", "", head, element("code", "", payloadJson)));
  }
}

async function work(queue, worker) {
  const status = $(`#${worker} output`);
  for (;;) {
    status.value = "waiting";
    const lease = await queue.claimNext(worker, { leaseMs: LEASE_MS, waitMs: Infinity });
    status.value = `working on #${lease.event.id}`;
    await new Promise((resolve) => setTimeout(resolve, WORK_MS * (0.5 + Math.random())));
    await queue.done(lease);
    show($(`#${worker} ol`), element("li", "", `#${lease.event.id}`));
  }
}

async function followFeed(queue) {
  for await (const { deliveryId, attempt, events } of queue.follow({
    maxBatch: 5,
    visibilityTimeoutMs: VISIBILITY_MS,
  })) {
    const badge =
      attempt === 1 ? element("span", "badge", "delivered") : element("span", "badge again", `attempt ${attempt}`);
    const head = element("div", "head", element("b", "", events.map(({ id }) => `#${id}`).join(" ")), badge);
    const item = show($("#deliveries"), element("li", "flying", head, element("code", "", deliveryId)));
    item.style.setProperty("--visibility", `${VISIBILITY_MS}ms`);
    $("#ack").disabled = false;
    $("#ack").onclick = () => {
      $("#ack").disabled = true;
      queue.ack(deliveryId).then(() => {
        item.className = "";
        head.append(element("span", "badge acked", "acked"));
      }, report);
    };
  }
}

/** A feed has one follower, so the other tabs wait for their turn. */
const followInOneTab = (queue) => navigator.locks.request("the example's feed", () => followFeed(queue));

function acceptPushes(queue) {
  const { type, payload } = $("#push").elements;
  const push = (count) => {
    $("#error").textContent = "";
    queue.pushAll(Array(count).fill({ type: type.value, worker: "visitor", payloadJson: payload.value })).catch(report);
  };
  $("#push").onsubmit = (submitted) => {
    submitted.preventDefault();
    push(1);
  };
  $("#burst").onclick = () => push(5);
  for (const button of $("#push").querySelectorAll("button")) button.disabled = false;
}

try {
  const queue = await open("example");
  acceptPushes(queue);
  await Promise.all([showLog(queue), work(queue, "ada"), work(queue, "bob"), followInOneTab(queue)]);
} catch (error) {
  report(error);
}
