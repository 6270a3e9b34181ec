# Watching the demo's model: `calibrant up --config configs/nightly.yaml`.
name: credit

monitor:
  path: ../incoming/*.csv   # Every row that has not been seen yet is taken.
  cron: "0 2 * * *"
  timezone: Europe/Madrid
  challenger: recalibrate   # Built when outcomes show that the champion has gone wrong.
  promotion: manual         # With automatic, a clearly better challenger takes over by itself.
  # Alerts also go to the Slack-compatible address in CALIBRANT_WEBHOOK_URL, if that is set.
