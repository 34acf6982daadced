from write_results import PAGE, page


def test_the_page_of_results_is_what_the_stored_figures_give():
    assert PAGE.read_text(encoding="utf-8") == page()
