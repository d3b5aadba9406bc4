// On the reply to a form: a reload fetches `data-page`, instead of making a second key or secret.
history.replaceState(null, "", document.currentScript.dataset.page);
