// LuCI runs a view as the body of a function, and passes it the modules that these strings name.
"use strict";
"require view";
"require rpc";
"require poll";

return view.extend({
  load: () => import(L.resource("@BUNDLE@")),

  render(page) {
    const element = document.createElement("div");
    page.mount(element, {
      ubusUrl: rpc.getBaseURL(),
      sessionId: rpc.getSessionID(),
      canWrite: L.hasViewPermission() !== false,
      poll: (refresh) => poll.add(refresh),
    });
    return element;
  },

  // Otherwise LuCI adds its buttons for saving UCI settings.
  handleSave: null,
  handleSaveApply: null,
  handleReset: null,
});
