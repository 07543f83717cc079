"""The laws on feature rows with nominal columns, whose features depend on the values that a table happens to hold."""

import numpy as np
import pandas as pd
import pytest
import torch

from hcl_mm import Classifier
from hcl_mm.errors import HclError, HclWarning
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.reading import Reading

pytestmark = pytest.mark.usefixtures('own_folder')
FEATURES = ['width', 'colour', 'height', 'legs']
COLOURS = ['<=grey', 'Red', 'blue', 'red']


def animals(seed, count=150):
    """The colour mostly decides the label, and the numbers say nothing."""
    random = np.random.default_rng(seed)
    colours = random.integers(len(COLOURS), size=count)
    labels = np.where(random.random(count) < 0.9, colours % 3, random.integers(3, size=count))
    frame = pd.DataFrame(
        {
            'width': random.normal(size=count).round(3),
            'colour': np.array(COLOURS, object)[colours],
            'height': random.normal(size=count).round(3),
            'legs': random.choice(['4', 'many', 'none', 'some'], count),
            'label': np.array(['cat', 'dog', 'fox'])[labels],
        }
    )
    frame.loc[::17, 'colour'] = None
    return frame


def fitted(*data, **options):
    return Classifier(preset='fast').fit(*data, **options)


def top1(model, frame):
    return 100 * (model.predict_proba(frame).idxmax(axis=1) == frame.label).mean()


def test_every_door_gives_the_dummies_of_pandas(write):
    frame = animals(0)
    frame.to_csv('rows.csv', index=False)
    frame.to_parquet('rows.parquet')
    header = f"""@relation animals
        @attribute width numeric
        @attribute colour {{{','.join(COLOURS)}}}
        @attribute height numeric
        @attribute legs {{4,many,none,some}}
        @attribute class hierarchical cat,dog,fox
        @data\n"""
    arff = write('rows.arff', header + frame.to_csv(index=False, header=False, na_rep='?'))
    expected = pd.get_dummies(frame[FEATURES], prefix_sep='=', dtype=float)
    expected.loc[frame.colour.isna(), [f'colour={colour}' for colour in COLOURS]] = np.nan
    categorical = frame.astype({'colour': 'category'})
    tables = [
        DataReader().read(source)
        for source in (frame, categorical, (frame[FEATURES], frame.label), 'rows.csv', 'rows.parquet', arff)
    ]
    assert len({table.feature_names for table in tables}) == 1 and set(tables[0].feature_names) == set(expected)
    for table in tables:
        np.testing.assert_array_equal(table.features, expected[list(table.feature_names)].to_numpy('f4'))


def test_a_row_gets_one_answer_whatever_rows_are_beside_it():
    fitted(animals(0)).save('model.pth')
    model = Classifier.load('model.pth')
    new = animals(1, 40)
    together = np.asarray(model.predict_proba(new))
    assert top1(model, new) > 70 and model.predict(new).legs.equals(new.legs)
    for row in range(len(new)):  # alone, its colour may be blank, and its legs a number
        new.iloc[[row], ::-1].to_csv('one.csv', index=False)
        np.testing.assert_allclose(model.predict_proba('one.csv'), together[[row]], atol=1e-6)


def test_a_few_labelled_rows_are_read_as_the_training_rows_were():
    few = animals(1).query('legs == "4" and colour == "blue"').head(3)
    model = fitted(animals(0), test=few)
    accuracy = top1(model, few)
    assert model.result_.test['class/top1'] == pytest.approx(accuracy)
    assert model.evaluate(few)['class/top1'] == pytest.approx(accuracy)


def test_a_new_value_is_none_of_the_known_ones_and_shapes_no_model():
    plain = fitted(animals(0))
    strange = animals(1).assign(colour='green')
    both = pd.concat([animals(0).assign(split='train'), strange.assign(split='test')], ignore_index=True)
    for data in (dict(data=animals(0), test=strange), dict(data=both)):
        with pytest.warns(HclWarning, match="150 rows have a value under 'colour'"):
            model = fitted(**data).model
        assert model.stored.columns == plain.model.stored.columns
        torch.testing.assert_close(model.head.state_dict(), plain.model.head.state_dict(), rtol=0, atol=0)


def test_training_rows_are_known_in_any_order_of_columns_and_beside_new_values():
    old = animals(0)
    model = fitted(old)
    new = animals(1, 60)
    leak = {'leak/samples': 150, 'leak/percent': pytest.approx(100 * 150 / 210)}
    assert model.evaluate(pd.concat([old, new]).iloc[:, ::-1]) == model.evaluate(new) | leak
    new.loc[:20, 'colour'] = 'green'
    with pytest.warns(HclWarning, match='colour'):
        refit = Classifier().fit(pd.concat([old, new], ignore_index=True), previous=model)
    assert 'colour=green' in refit.model.stored.columns
    np.testing.assert_array_equal(refit.model.stored.provenance.parts[:150], model.model.stored.provenance.parts)
    assert not any('not in this data' in note for note in refit.result_.notes)


@pytest.mark.parametrize(
    ('column', 'message'),
    [
        (lambda frame: frame.label.map({'cat': 'Felidae', 'dog': 'Canidae', 'fox': 'Canidae'}), 'give the labels away'),
        (lambda frame: frame.label.where(frame.index % 9 > 0, 'NA').where(frame.index != 5, 'cta'), 'labels away'),
        (lambda frame: frame.label + frame.legs, 'give the labels away'),
        (lambda frame: [f'note {row}' for row in frame.index], '--feature-columns'),
        (lambda frame: np.where(frame.index % 3, 'N/A', frame.width), 'not a finite number'),
        (lambda frame: pd.to_datetime(frame.index % 4, unit='D'), 'not a finite number'),
        (lambda frame: np.where(frame.index % 9, '', 'checked'), '--feature-columns'),
    ],
)
def test_a_doubtful_column_is_not_taken_for_a_feature(column, message):
    with pytest.raises(HclError, match=message):
        DataReader().read(animals(0).assign(extra=column))


def test_text_is_no_value_of_a_numeric_feature():
    model = fitted(animals(0))
    with pytest.raises(HclError, match="row 0, column 'width': 'wide' is not a finite number"):
        model.predict(animals(1).assign(width='wide'))
    with pytest.raises(HclError, match="'width' holds text"):
        model.evaluate(animals(1).assign(width='wide'))
    with pytest.raises(HclError, match='300 different texts'):
        fitted(pd.DataFrame({'note': [f'note {row}' for row in range(300)]}), ['cat', 'dog'] * 150)


def test_rows_beside_their_labels_have_the_roles_and_the_guards_of_a_table():
    frame = animals(0).assign(patient=lambda frame: frame.label + (frame.index % 7).astype(str))
    frame['split'] = np.where(frame.index < 120, 'train', 'test')
    roles = {'group': 'patient', 'split_column': 'split'}
    tables = [
        DataReader(reading=Reading(roles)).read(data) for data in (frame, (frame.drop(columns='label'), frame.label))
    ]
    for name in ('feature_names', 'groups', 'splits'):
        assert getattr(tables[0], name) == getattr(tables[1], name)
    for columns in ([*FEATURES, 'patient'], [*FEATURES, 'label']):
        with pytest.raises(HclError, match='give the labels away'):
            fitted(frame[columns], frame.label)
    with pytest.raises(HclError, match='give a DataFrame'):
        fitted(frame[FEATURES].to_numpy(), frame.label)
    with pytest.raises(HclError, match='infinite'):
        fitted(frame[['width']].assign(ratio=np.inf), frame.label)


def test_a_model_remembers_its_nominal_columns_and_takes_up_new_ones():
    def coded(seed):
        return animals(seed).assign(legs=lambda frame: frame.legs.map({'4': 4, 'many': 9, 'none': 0}))

    model = fitted(coded(0), reading={'nominal_columns': ['legs']})
    assert {'legs=0', 'legs=4', 'legs=9'} < set(model.model.stored.columns)
    whole = coded(1).dropna(subset='legs').astype({'legs': int})
    assert model.evaluate(whole)['class/top1'] == pytest.approx(top1(model, whole))
    refit = Classifier().fit(coded(0).iloc[:, ::-1].assign(weight=animals(2).width), previous=model)
    assert set(refit.model.stored.columns) == {*model.model.stored.columns, 'weight'}
    assert refit.result_.previous['old'] == pytest.approx(model.result_.validation['class/top1'])


def answers(seed, rows=400, questions=6):
    """A questionnaire, which many people fill in alike."""
    random = np.random.default_rng(seed)
    choices = random.choice(['no', 'yes', 'maybe'], (rows, questions), p=[0.84, 0.08, 0.08])
    frame = pd.DataFrame(choices, columns=[*'abcdefghij'[:questions]])
    is_ill = ((frame.a == 'yes') | (frame.b == 'yes')) ^ (random.random(rows) < 0.1)
    return frame.assign(label=np.where(is_ill, 'ill', 'well'))


def test_rows_that_are_equal_by_chance_are_all_scored():
    model = fitted(answers(0))
    new = answers(1)
    accuracy = top1(model, new)
    assert model.evaluate(new)['class/top1'] == pytest.approx(accuracy)
    assert model.result_.validation['class/top1'] == pytest.approx(accuracy, abs=5)
    both = model.evaluate(pd.concat([answers(0), new]))
    assert (both['class/top1'], both['leak/samples']) == (pytest.approx(accuracy), 400)
    assert model.evaluate(answers(0).sample(150, random_state=0))['leak/samples'] == 150
    for seed in range(2, 30):  # so few rows often all equal training rows
        assert 'leak/samples' not in model.evaluate(answers(seed, 12))


@pytest.mark.parametrize('trained_rows', [400, 250])
def test_training_rows_that_are_shuffled_among_such_rows_are_not_scored(trained_rows):
    old, new = (answers(seed, questions=10) for seed in (0, 1))
    mixed = pd.concat([old[:trained_rows], new]).sample(frac=1, random_state=0, ignore_index=True)
    model = Classifier(preset='fast').fit(old, val=new, test=mixed)
    assert model.result_.test is None and 'has training rows among its own' in ' '.join(model.result_.notes)
    for job in (model.evaluate, model.calibrate, lambda rows: Classifier(preset='fast').fit(old, val=rows)):
        with pytest.raises(HclError, match='has training rows among its own'):
            job(mixed)
    assert model.evaluate(mixed, score_training_data=True)['class/top1'] == pytest.approx(top1(model, mixed))
