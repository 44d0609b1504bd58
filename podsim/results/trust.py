SMALL=20e-6
def transfer_kind(seconds): return "small transfer" if seconds < SMALL else "transfer"
