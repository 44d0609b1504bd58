"""XProf profiles of real TPUs: reading them, predicting their operations, and replaying a step."""
