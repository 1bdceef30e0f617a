// Returns what asks for draw to be called, at most once a frame. The scroller then follows
// the new output, unless the reader has scrolled back.
export function painter(scroller, draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 30;
      asked = false;
      draw();
      if (atEnd) scroller.scrollTop = scroller.scrollHeight;
    });
  };
}
