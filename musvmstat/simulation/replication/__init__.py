"""Tables 1 to 4 of Yixiao Sun, "Support Vector Decision Making" (UC San Diego, 2024).

published.csv holds that paper's figures.
"""
