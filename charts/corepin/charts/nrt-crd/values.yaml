# This applies where the parent chart has `nrt-crd: null`.
enabled: false
