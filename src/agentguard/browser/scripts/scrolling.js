// Sections that a page draws only once they are scrolled to.

const SCROLL_MS = 3000;
const REACT_MS = 120; // Scroll handlers are commonly throttled to 100 ms.
const FADE_MS = 700;
const REMEMBER_MS = 30000;

const visitedAt = new WeakMap();
let unvisited = [];

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
const isCentral = (box) => box.top < innerHeight * 0.6 && box.bottom > innerHeight * 0.1;

// For an element in which nothing was seen: whether it holds a place that scrolling may fill.
const mayAppear = (element, view) => {
  if (/absolute|fixed/.test(view.style.position) || view.display === "contents") return false;
  const box = boxOf(element);
  if (isCentral(box) || !shows(box, view.own, 8)) return false;
  if (performance.now() - visitedAt.get(element) < REMEMBER_MS) return false;
  return textOf(element).trim() !== "" || (box.height >= 100 && box.bottom > innerHeight);
};

// Many pages fade a section out again as it leaves, so how it looked there is kept.
const remember = (section) => {
  for (const element of [section, ...Element.prototype.querySelectorAll.call(section, "*")]) {
    const { opacity, visibility } = getComputedStyle(element);
    whenInView.set(element, { opacity, visibility, until: performance.now() + REMEMBER_MS });
  }
};
const fadeIn = async (sections) => {
  const opacities = () => sections.map((section) => getComputedStyle(section).opacity).join();
  await api.drawn();
  await pause(REACT_MS);
  for (const animation of sections.flatMap((s) => Element.prototype.getAnimations.call(s, { subtree: true }))) {
    const timed = animation.timeline === document.timeline && animation.playState === "running";
    if (timed && animation.playbackRate && Number.isFinite(animation.effect.getComputedTiming().endTime)) animation.finish();
  }
  // A script may be doing the fading itself.
  for (let waited = 0, before; waited < FADE_MS && before !== (before = opacities()); waited += 40) await pause(40);
};

// Goes to each section that the last snapshot found empty, as a reader would, and then back.
api.visitSections = async () => {
  const [deadline, positions] = [performance.now() + SCROLL_MS, new Map()];
  let left = unvisited;
  while (left.length && performance.now() < deadline) {
    const [first] = left;
    for (let node = above(first); node instanceof Element; node = above(node)) {
      if (!positions.has(node)) positions.set(node, { left: node.scrollLeft, top: node.scrollTop });
    }
    const block = boxOf(first).height > innerHeight ? "start" : "center";
    Element.prototype.scrollIntoView.call(first, { block, behavior: "instant" });
    const here = new Set(left.filter((section) => section === first || isCentral(boxOf(section))));
    await fadeIn([...here]);
    for (const section of here) {
      remember(section);
      visitedAt.set(section, performance.now());
    }
    left = left.filter((section) => !here.has(section));
  }
  for (const [node, position] of positions) Element.prototype.scrollTo.call(node, { ...position, behavior: "instant" });
};
